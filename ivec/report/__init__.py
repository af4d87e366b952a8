"""Tables, plots and the HTML page, made from any system's scores and from the results of `ivec.evaluation`.

`tables` and `page` present one experiment, `comparison` and `sweep` several, and `timeline` single sessions. `table`
and `drawing` hold what they share.
"""
