"""What a private model promises and what it leaves out. Nothing here loads torch."""
