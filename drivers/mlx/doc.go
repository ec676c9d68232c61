// Package mlx drives NVIDIA (Mellanox) ConnectX-4 and later adapters, which the
// kernel calls mlx5, on InfiniBand and RoCE. It offers verbs and xrc. Posting and
// polling are Go and a little assembly, with neither cgo nor a system call.
//
//	import _ "github.com/verbena/verbena/drivers/mlx"
//
//	dev, err := registry.Open(ctx, "mlx:mlx5_0")
//
// This driver has not run on hardware. It is tested on a model of the device,
// and byte for byte against libmlx5. So where drivers/ibverbs is linked too, that
// one serves a plain "mlx5_0". To check it on a card:
//
//	verbena conform --device mlx:mlx5_0
//
// It needs Linux 5.7 on amd64 or arm64. Elsewhere it registers nothing.
package mlx
