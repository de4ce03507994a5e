"""The learner behind `teach` and `label`: arrays in, arrays out."""
