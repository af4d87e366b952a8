"""Front-ends on pretrained networks."""
