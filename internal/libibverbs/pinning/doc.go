// Package pinning makes the regions of a device that pins no pages behave as if it did.
//
// An adapter holds on to a region's pages, whatever the program then does to their
// addresses. The userspace device goes by the addresses. So the library looks in a
// [Table]'s view before each call that takes pages away, moves them or protects them.
// If a region has some, it calls [Table.Begin], then the C library, and then
// [Change.End].
//
// Begin redirects the device to the [Region], which from then on serves its reads and
// writes from a list of spans. It moves the pages that are about to go into a stash: a
// mapping of its own, which lasts until the last region in it is deregistered. The
// program's call then runs unchanged, so that other libraries' hooks see it.
//
// Nothing here calls the C library, whose functions may lead back to Begin.
package pinning
