"""The only code that knows what earlier releases stored. It changes what is read, never a file."""
