// Package doctest holds the tests of README.md and docs/: every Go block is
// compiled, as a whole program or as an excerpt of a file of the repository.
package doctest
