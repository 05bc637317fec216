raise ImportError("Processes that the tests start run as without the `transformers` extra.")
