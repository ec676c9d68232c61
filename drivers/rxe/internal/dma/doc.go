// Package dma moves bytes to and from registered memory, and takes the CRC-32 of
// them on the way.
package dma
