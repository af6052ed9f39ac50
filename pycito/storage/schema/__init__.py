"""The sections of a model in a file, each with its writer and its reader. docs/file-format.md lists them.

The names of the entries are the format. If a field is renamed, write "entry=field" here, and no file changes.
"""
