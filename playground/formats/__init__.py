"""Other tools' files, with one module for each tool that both reads and writes its formats.

`importing` recognises a format and reads it, and `playground.exporting` writes one.
"""
