"""What the data is: language rows, dataset metadata, settings, samples and the manifest."""
