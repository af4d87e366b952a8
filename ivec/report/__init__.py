"""Tables, plots and the HTML page, made from any system's scores and from the results of `ivec.evaluation`.

`tables` and `page` present one experiment, `comparison` and `sweep` several, and `timeline` single sessions. `paper`
writes the participants, the methods and the LaTeX tables. `table`, `latex` and `drawing` hold what they share.
"""
