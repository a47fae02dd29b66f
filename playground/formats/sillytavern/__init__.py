"""SillyTavern: a module for each kind of file that it keeps settings in, and one that writes a preset."""
