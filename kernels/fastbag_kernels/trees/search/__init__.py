"""Finding a node's best split. `choice.best_split` picks among the strategies, which all give the same one."""
