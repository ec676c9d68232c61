// Guestinit is the first process of a lab guest. It loads the modules in the
// initramfs, takes the host's root file system for its own, brings up the
// network and Soft-RoCE, and then runs the host's commands.
package main
