"""Tasks: who gets one, where it is worked on, how it is verified, and what is learnt from it."""
