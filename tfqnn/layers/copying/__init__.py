"""`reconfigure`, and the copying of Keras models that it rests on."""
