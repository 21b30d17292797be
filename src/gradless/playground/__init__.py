"""The live page of `gradless play`. Scenes draw what the library's own classes do."""
