// Package guest holds the tests that package kernel runs inside a guest. They
// add and delete devices and addresses, so they are built only with the tag
// guest, which nothing but the lab sets.
package guest
