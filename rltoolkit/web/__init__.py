"""The replay browser: a Flask app over an `Index`."""
