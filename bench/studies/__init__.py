"""Long simulations. Run each as `python -m bench.studies.<name>`."""
