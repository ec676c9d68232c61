//go:build arm64 || (amd64 && race)

package queue

// The processor, or the race detector, has to be told of the order.
const plainStoreReleases = false
