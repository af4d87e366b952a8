"""Tables, plots and the HTML page, from any system's scores."""
