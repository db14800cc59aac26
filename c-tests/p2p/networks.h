/* Variants that send all messages between ranks through a network. */
#ifndef NETWORKS_H
#define NETWORKS_H

#define OVER_TCP "FERRULE_BTL=self,tcp"
#define OVER_MX "FERRULE_BTL=self,mx MX_EMULATOR_NICS=10G:00aa01,2G:00aa02 MX_EMULATOR_REORDER=1"

#endif
