"""Where rows come from: frames, other libraries' tables, Parquet datasets and text files."""
