// Reduces a tensor from Go, with nothing of Tenfold's but the code that protoc makes of its protos.
// Usage: reduce [HOST:PORT]
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	tenfold "tenfold/v1"
)

func main() {
	address := "127.0.0.1:50051"
	if len(os.Args) > 1 {
		address = os.Args[1]
	}
	connection, err := grpc.Dial(address, grpc.WithInsecure())
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()
	client := tenfold.NewTenfoldServiceClient(connection)
	call, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	// Adding the first row from left to right in float32 gives 0. Its true sum is 1.
	request := &tenfold.ReduceRequest{
		Source: &tenfold.ReduceRequest_Tensor{Tensor: &tenfold.Tensor{
			Dtype:       tenfold.Dtype_DTYPE_FLOAT32,
			Shape:       []int64{2, 3},
			FloatValues: []float64{1e8, 1, -1e8, 2, 3, 4},
		}},
		Spec: &tenfold.ReduceSpec{
			Ops:  []tenfold.Op{tenfold.Op_OP_SUM, tenfold.Op_OP_MAX},
			Axes: &tenfold.IntList{Values: []int64{1}},
		},
	}
	reply, err := client.Reduce(call, request)
	if err != nil {
		log.Fatal(err)
	}
	for _, output := range reply.Outputs {
		fmt.Println(output.Op, output.Values.FloatValues)
	}

	// An error names the field at fault.
	request.Spec.Axes.Values[0] = 5
	_, err = client.Reduce(call, request)
	fmt.Println(status.Code(err), status.Convert(err).Message())
}
