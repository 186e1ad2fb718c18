"""Jobs: a call that starts work, a status tool that is polled, and a cancel tool.

One rule governs this package: a job that may be running is never left without a cancel that can reach it.
"""
