"""What every layer uses: errors, devices, random streams, files and messages."""
