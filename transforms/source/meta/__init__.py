"""What a dataset says of itself under `meta/`, in every layout."""
