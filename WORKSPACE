workspace(name = "laso")
