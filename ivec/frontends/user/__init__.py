"""Front-ends made of the user's own code, or of features that the user has computed."""
