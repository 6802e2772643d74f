// Package spark tests contrib/spark on a real cluster. Its tests have the tag spark.
package spark
