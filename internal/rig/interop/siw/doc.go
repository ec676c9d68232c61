// Package siw tests iWARP against the kernel's Soft-iWARP and the C tools, in the
// lab. Its tests have the build tag lab.
package siw
