"""Turn a plan and fitted layers into a graph."""
