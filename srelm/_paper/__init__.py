"""The experiment in section 4 of Zhang and Li's paper, doi:10.15888/j.cnki.csa.005823."""
