"""What the faces are served by: runs on this machine, or on Temporal."""
