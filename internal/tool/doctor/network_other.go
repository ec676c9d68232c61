//go:build !linux

package doctor

// askNetwork leaves unknown what only Linux has.
func (*Host) askNetwork() {}
