"""Child processes. Every program that planrun starts, a command or a server, starts here."""
