// Package field holds tests of the userspace device on hosts whose links,
// addresses and routes are not what they should be. They need the tag lab.
package field
