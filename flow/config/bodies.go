package config

import (
	"errors"
	"fmt"

	"github.com/simdc/deviceflow/shelf/blob"
)

// setBodies checks the location for large bodies, and gives it to the options of Redis. The limits must already be set.
func (c *Compiler) setBodies(location string) error {
	if location == "" {
		return nil
	}
	if c.Redis == nil {
		return errors.New("needs `shelf` to be a Redis, because a shelf in a folder keeps its large bodies itself")
	}
	if err := blob.Check(location); err != nil {
		return err
	}
	if blob.IsURL(location) && c.Limits.Body > blob.MaxBucketObject {
		return fmt.Errorf("a bucket takes bodies of up to %v, and limits.body is %v", Size(blob.MaxBucketObject), c.Limits.Body)
	}
	c.Redis.Bodies = location
	return nil
}
