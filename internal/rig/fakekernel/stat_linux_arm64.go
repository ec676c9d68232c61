package fakekernel

// sysStat is the number of no call: arm64 has only newfstatat.
const sysStat = 1<<31 - 1
