# Write a data set that ships with lme4, flexmix or poLCA: name table.csv
arguments <- commandArgs(TRUE)
packages <- c(toenail = "lme4", betablocker = "flexmix", carcinoma = "poLCA")
data(list = arguments[1], package = packages[arguments[1]])
table <- switch(arguments[1],
  carcinoma = carcinoma - 1,
  toenail = with(toenail, data.frame(
    id = patientID, y = +(outcome != "none or mild"), treated = +(treatment == "terbinafine"),
    time = round(time, 6)
  )),
  betablocker = with(betablocker, data.frame(
    id = Center, y = Deaths, n = Total, treated = +(Treatment == "Treated")
  ))
)
write.csv(table, arguments[2], row.names = FALSE)
