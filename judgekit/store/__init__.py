"""The SQLite database and the image files stored with it. This package contains all the SQL."""
