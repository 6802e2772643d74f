package render

import (
	"io"
	"runtime"
	"sync"
)

// mostSpellers suits a shared login node.
const chunkRows, mostSpellers = 512, 4

func chunkCount(rows int) int { return (rows + chunkRows - 1) / chunkRows }

// writeChunks has rows spelled on several cores, and writes them in order. spell appends to an empty buffer.
func writeChunks(out io.Writer, rows int, spell func(buffer []byte, from, to int) []byte) (err error) {
	workers := min(runtime.GOMAXPROCS(0), mostSpellers, chunkCount(rows))
	spelled, spare := make([]chan []byte, workers), make([]chan []byte, workers)
	var group sync.WaitGroup
	for w := range workers {
		const ahead = 4
		spelled[w], spare[w] = make(chan []byte, ahead+1), make(chan []byte, ahead)
		for range ahead {
			spare[w] <- nil
		}
		group.Go(func() {
			for from := w * chunkRows; from < rows; from += workers * chunkRows {
				buffer, wanted := <-spare[w]
				if !wanted {
					return
				}
				spelled[w] <- spell(buffer[:0], from, min(rows, from+chunkRows))
			}
		})
	}
	for chunk := 0; chunk < chunkCount(rows) && err == nil; chunk++ {
		buffer := <-spelled[chunk%workers]
		_, err = out.Write(buffer)
		spare[chunk%workers] <- buffer
	}
	for _, buffers := range spare {
		close(buffers)
	}
	group.Wait()
	return err
}
