"""From a Cirq circuit, its observables and its noise to the `Program`s whose results make up a layer's outputs."""
