"""Where rows come from: frames, Parquet datasets and text files."""
