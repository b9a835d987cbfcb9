"""What may go when a disk is full: the beginning of a text log, old journal files and cached packages."""
