//go:build amd64 && !race

package queue

// Neither this processor nor the compiler moves a load or a store past a later
// store. An atomic one would also wait for all earlier stores to finish,
// which is slow, and which no queue needs.
const plainStoreReleases = true
