"""What `import ivec` offers for studies. The commands in `ivec.cli` only parse their options, and call these.

Every module here imports its work only when it is called, so that `ivec --help` stays quick.
"""
