"""Control of live runs: the requests, and how they reach the process that owns a run."""
