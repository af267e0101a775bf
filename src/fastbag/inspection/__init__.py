"""Looking inside fitted trees and ensembles."""
