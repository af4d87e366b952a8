"""Reads who speaks when from the files that transcription tools write.

`finding` locates a recording's transcript. `reading` hands it to the module of `formats` that turns it into `Turn`s.
`speakers` decides who the participant is, and `cleanup` makes segments of their turns, with the help of `sync`.
"""
