// Package source hands the files that the module's root package embeds to the
// command, so that the root need export nothing.
package source

import "io/fs"

// Files is the part of the module from which "verbena run" builds its libraries.
// It is nil unless the program is for Linux and imports the root package.
var Files fs.FS
