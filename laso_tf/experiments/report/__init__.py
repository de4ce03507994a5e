"""Tables, plots and galleries made from results."""
